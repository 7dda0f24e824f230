"""Growing trees from labels: CART (Breiman, Friedman, Olshen and Stone, 1984), with best or random thresholds."""
