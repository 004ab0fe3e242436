"""Look after the site: its people, audit log and backups."""
