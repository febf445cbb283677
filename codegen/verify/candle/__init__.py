"""Verifies the candle target, launching each kernel as candle does."""
