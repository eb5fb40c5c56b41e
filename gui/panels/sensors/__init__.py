"""The Sensors panel and its parts."""
