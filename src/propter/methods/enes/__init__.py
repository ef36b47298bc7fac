"""Enes: a pretrained mixture of experts that reads the results of several fast searches."""
