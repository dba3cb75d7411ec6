/* An ordered set whose nodes are embedded in its members: a treap. It never allocates. */
#ifndef SERVER_STORE_TREE_H
#define SERVER_STORE_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The struct that `pointer` is the `member` of. */
#define ST_OWNER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

typedef struct st_node {
    struct st_node *below[2];
    const void *key; /* unique in its tree, and constant while there */
    uint64_t priority;
} st_node;

typedef struct st_tree {
    int (*compare)(const void *a, const void *b); /* of two keys */
    uint64_t random;                              /* to be seeded */
    st_node *root;
    size_t count;
} st_tree;

/* A `compare` for strings. */
int st_compare_text(const void *a, const void *b);

void st_tree_insert(st_tree *tree, st_node *node, const void *key);
void st_tree_remove(st_tree *tree, st_node *node);

/* These return NULL if there is no such node. */
st_node *st_tree_find(const st_tree *tree, const void *key);
st_node *st_tree_first(const st_tree *tree);

/* The first node past `key`, or at it if `inclusive`. */
st_node *st_tree_next(const st_tree *tree, const void *key, bool inclusive);

#endif
