/* Stores that bypass the cache save reading the lines that they replace. */

enum { STREAMED = 16 }; /* the most bytes in a piece, which is aligned to its size */

#ifdef SC_BUILD_AVX2

INLINE void stream_piece(char *to, vector piece, size_t size)
{
    if (size == sizeof(u32))
        _mm_stream_si32((void *)to, (int)((words)piece)[0]);
    else if (size == sizeof(u64))
        _mm_stream_si64((void *)to, (long long)piece[0]);
    else
        _mm_stream_si128((void *)to, _mm256_castsi256_si128((__m256i)piece));
}

static void stream(void *to, const void *from, size_t size, const void *next)
{
    char *out = to;
    const char *in = from;
    size_t done = (size_t)sc_min((int64_t)size, (int64_t)(-(uintptr_t)out % 64));
    if (done > 0)
        memcpy(out, in, done);
    for (; done + 64 <= size; done += 64) {
        sc_prefetch(sc_ahead(next, done), 1);
        __m256i low = _mm256_loadu_si256((const void *)(in + done));
        __m256i high = _mm256_loadu_si256((const void *)(in + done + 32));
        _mm256_stream_si256((void *)(out + done), low);
        _mm256_stream_si256((void *)(out + done + 32), high);
    }
    if (done < size)
        memcpy(out + done, in + done, size - done);
}

static void fence(void)
{
    _mm_sfence();
}

#else

INLINE void stream_piece(char *to, vector piece, size_t size)
{
    store(to, piece, size);
}

static void stream(void *to, const void *from, size_t size, const void *next)
{
    sc_prefetch(next, sc_min((int64_t)size, 512));
    memcpy(to, from, size);
}

static void fence(void)
{
}

#endif
