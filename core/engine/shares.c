#include "engine/shares.h"

int64_t sc_most_shares(int64_t groups, unsigned cores)
{
    return groups + 2 * (int64_t)cores;
}

int64_t sc_share_out(const sc_strategy *strategy, const int64_t *weights, int64_t groups,
                     int64_t most_pieces, sc_share *shares)
{
    const sc_problem *problem = &strategy->problem;
    /* A quota is half of a core's due. The weights are scaled up, so that it needs no rounding. */
    int64_t quota = 0, scale = 2 * (int64_t)strategy->cores;
    for (int64_t group = 0; group < groups; group++)
        quota += weights[group];
    /* With one group a core, each is meant to take a core's whole due. */
    int64_t heaviest = groups > strategy->cores ? quota : 5 * quota / 2;
    /* Eight equal groups a core have a quarter each. They should share a class, and stay in order.
     */
    const int64_t classes[] = {INT64_MAX, quota, quota / 2, quota / 3, 0};

    int64_t count = 0;
    for (size_t rank = 1; rank < SC_COUNT_OF(classes); rank++) {
        for (int64_t group = 0; group < groups; group++) {
            int64_t weight = weights[group] * scale;
            if (weight <= classes[rank] || weight > classes[rank - 1])
                continue;
            int64_t pieces = sc_min(sc_ceil_div(weight, heaviest), most_pieces);
            for (int64_t piece = 0; piece < pieces; piece++)
                shares[count++] = (sc_share){group, sc_piece(problem, pieces, piece)};
        }
    }
    return count;
}
