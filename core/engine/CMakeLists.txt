scatter_layer(engine sc_plan
  binned.c bins.c copies.c feed.c gather.c lanes.c problem.c program.c resolve.c shares.c slices.c
  sorted.c split.c stage.c tiles.c tiling.c)
