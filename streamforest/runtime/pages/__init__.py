"""What the console and the backtest's report share: plots, styles and templates."""
