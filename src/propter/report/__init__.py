"""Presentation: terminal tables, progress display, graph images and HTML reports. It reads plain records."""
