/* LLVM's archives call arc4random, to name temporary files, and nothing else in the library needs a
 * glibc as new as that function's 2.36. Linking this one in lets the wheel run on 2.34. */
#include <stdint.h>
#include <sys/random.h>

uint32_t arc4random(void) {
    uint32_t value = 0;
    return getrandom(&value, sizeof value, 0) == sizeof value ? value : 0;
}
