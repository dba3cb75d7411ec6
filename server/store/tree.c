#include "server/store/tree.h"

#include <string.h>

int st_compare_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A linear congruential generator: comparing priorities uses its high bits, which are good. */
static uint64_t draw(st_tree *tree)
{
    tree->random = tree->random * UINT64_C(6364136223846793005) + 1;
    return tree->random;
}

static bool goes_after(const st_tree *tree, const st_node *node, const st_node *other)
{
    return tree->compare(node->key, other->key) > 0;
}

void st_tree_insert(st_tree *tree, st_node *node, const void *key)
{
    *node = (st_node){.key = key, .priority = draw(tree)};
    st_node **place = &tree->root;
    while (*place && (*place)->priority > node->priority)
        place = &(*place)->below[goes_after(tree, node, *place)];

    /* The subtree that it displaces is split to either side of it. */
    st_node *rest = *place;
    st_node **ends[2] = {&node->below[0], &node->below[1]};
    while (rest) {
        bool side = goes_after(tree, rest, node);
        *ends[side] = rest;
        ends[side] = &rest->below[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
    *place = node;
    tree->count++;
}

void st_tree_remove(st_tree *tree, st_node *node)
{
    st_node **place = &tree->root;
    while (*place && *place != node)
        place = &(*place)->below[goes_after(tree, node, *place)];

    /* Its two subtrees are merged in its place. */
    st_node *sides[2] = {node->below[0], node->below[1]};
    while (sides[0] && sides[1]) {
        bool side = sides[1]->priority > sides[0]->priority;
        *place = sides[side];
        place = &sides[side]->below[!side];
        sides[side] = *place;
    }
    *place = sides[0] ? sides[0] : sides[1];
    tree->count--;
}

st_node *st_tree_find(const st_tree *tree, const void *key)
{
    st_node *node = tree->root;
    while (node) {
        int order = tree->compare(key, node->key);
        if (order == 0)
            break;
        node = node->below[order > 0];
    }
    return node;
}

st_node *st_tree_first(const st_tree *tree)
{
    st_node *node = tree->root;
    while (node && node->below[0])
        node = node->below[0];
    return node;
}

st_node *st_tree_next(const st_tree *tree, const void *key, bool inclusive)
{
    st_node *best = NULL;
    for (st_node *node = tree->root; node;) {
        int order = tree->compare(node->key, key);
        bool qualifies = inclusive ? order >= 0 : order > 0;
        if (qualifies)
            best = node;
        node = node->below[!qualifies];
    }
    return best;
}
