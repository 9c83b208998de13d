"""Steps of any size, as nests of loops: one run at a time, with vectors along its longest axes."""
