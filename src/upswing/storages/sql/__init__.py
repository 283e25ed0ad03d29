"""Logs in SQLite or PostgreSQL. `docs/format.md` describes what is stored."""
