"""Studying methods: tuning, studies over grids of settings, and training Enes."""
