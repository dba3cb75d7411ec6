/* Works out the table of powers once, exactly, when the program is loaded. */
#include "proto/number/powers.h"

/*
 * A power of ten has the same leading bits as that power of five. 5^342 has 795 bits, so a number
 * of this many 32-bit limbs, the lowest first, still has 128 after it has been divided by that.
 */
enum { LIMBS = 32, LEADING_LIMBS = 5 };

wire_power wire_powers[WIRE_POWER_MAX - WIRE_POWER_MIN + 1];

static wire_power leading_bits(const uint32_t *limbs)
{
    int top = LIMBS - 1;
    while (limbs[top] == 0)
        top--;
    wire_uint128 bits = 0;
    for (int i = top; i > top - 4; i--)
        bits = bits << 32 | limbs[i];
    int zeros = __builtin_clz(limbs[top]);
    bits = bits << zeros | (uint64_t)limbs[top - 4] >> (32 - zeros);
    return (wire_power){(uint64_t)(bits >> 64), (uint64_t)bits};
}

/* The priority puts it before the constructors of a program that links the static library. */
__attribute__((constructor(101))) static void fill_powers(void)
{
    uint32_t rising[LIMBS] = {[LEADING_LIMBS - 1] = 1};
    for (int n = 0; n <= WIRE_POWER_MAX; n++) {
        wire_powers[n - WIRE_POWER_MIN] = leading_bits(rising);
        uint64_t carry = 0;
        for (int i = 0; i < LIMBS; i++, carry >>= 32) {
            carry += rising[i] * UINT64_C(5);
            rising[i] = (uint32_t)carry;
        }
    }

    /* Rounding down at each step gives the same as rounding down once. */
    uint32_t falling[LIMBS] = {[LIMBS - 1] = 1};
    for (int n = -1; n >= WIRE_POWER_MIN; n--) {
        uint64_t rest = 0;
        for (int i = LIMBS - 1; i >= 0; i--, rest %= 5) {
            rest = rest << 32 | falling[i];
            falling[i] = (uint32_t)(rest / 5);
        }
        wire_powers[n - WIRE_POWER_MIN] = leading_bits(falling);
    }
}
