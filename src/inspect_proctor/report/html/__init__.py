"""The HTML pages, and the templates that they are made from."""
