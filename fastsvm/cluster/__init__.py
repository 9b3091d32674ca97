"""Fits, searches and predictions on a Dask cluster. Dask is imported only once a cluster is asked for."""
