"""Words, tables and pictures. Each result is one document, for the terminal, notebook and page."""
