"""Numbers of cells that several steps share."""

#: The nearest cells that make a neighbourhood.
NEIGHBORS = 15
#: Fewer cells are neither a batch nor a population: their mean says too little.
FEWEST_CELLS = 10
#: Enough cells for a mean or a rank, and enough for a covariance or a graph.
SMALL_SAMPLE, SAMPLE = 500, 4_000
#: Enough cells to stand for a view of any size in a fit.
LANDMARKS = 20_000
#: Further dimensions follow the leading ones, and take no part in deciding which cells are alike.
DIMENSIONS = 50
#: The rows and the arithmetic in one piece of work: few enough to share among threads, and for Ctrl-C to be heard.
BLOCK_ROWS, BLOCK_WORK = 8_192, 16_000_000
