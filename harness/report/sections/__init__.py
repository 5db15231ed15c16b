"""The parts that pages share. Each yields blocks of content."""
