"""One description of the Grafana dashboard, and what turns it into JSON for each store."""
