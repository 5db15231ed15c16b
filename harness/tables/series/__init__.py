"""Regular series: their steps in time, their history, and the rows that a forecast is made of."""
