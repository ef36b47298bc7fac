"""Rows in time order: the time index, detrending, lag selection, lag embedding and latent factors."""
