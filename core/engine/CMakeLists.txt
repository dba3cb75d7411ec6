scatter_layer(engine sc_plan
  announce.c ascending.c binned.c bins.c copies.c cut.c feed.c fold.c gather.c gradients.c keys.c lanes.c
  messages.c offsets.c problem.c program.c refusal.c resolve.c segments.c shares.c sort.c sorted.c
  stage.c step.c tiles.c tiling.c values.c walk.c)
