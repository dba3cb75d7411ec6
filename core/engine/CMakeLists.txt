scatter_layer(engine sc_plan
  announce.c binned.c bins.c copies.c cut.c feed.c gather.c keys.c lanes.c problem.c program.c
  refusal.c resolve.c segments.c shares.c sort.c sorted.c stage.c tiles.c tiling.c values.c)
