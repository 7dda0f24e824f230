"""A backtest: what it gathers, its summary and its report."""
