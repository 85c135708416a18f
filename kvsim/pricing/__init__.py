"""What does it cost? Usage counters, list prices and break-even points."""

from kvsim.pricing.rates import Rates, Usage

__all__ = ["Rates", "Usage"]
