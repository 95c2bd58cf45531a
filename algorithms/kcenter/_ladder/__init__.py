"""Full mode's guarantee: the paper's levels, and the search for two that bracket the radius."""
