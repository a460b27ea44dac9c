"""The user platform: the page, the HTTP API, cases with their feedback, and the data server."""
