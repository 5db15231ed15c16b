"""What every other package uses: errors, settings, the terminal, and users' files of code."""
