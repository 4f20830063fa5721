"""Where `run` puts a collection: a page that is scraped, or a queue in front of a server."""
