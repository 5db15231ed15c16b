"""What a page is made of, and how that becomes Markdown, HTML or text for the terminal."""
