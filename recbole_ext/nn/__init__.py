"""The mathematics, in plain torch. Nothing here imports RecBole."""
