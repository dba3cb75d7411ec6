scatter_layer(rows sc_engine fold.c grouping.c messages.c reduce.c step.c unsorted.c)
