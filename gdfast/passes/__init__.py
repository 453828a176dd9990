"""Ways to map a kernel over blocks of rows and sum: threads, chunks and Dask."""
