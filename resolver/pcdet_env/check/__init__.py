"""The one check: makes any Python compute what training needs, on the CPU and on a free card of each arch."""
