"""DS-Frame and DDSRec for RecBole."""

__version__ = "0.1.0"
