/* Gears are numbered by their combinations of sizes, with the last name counting fastest. */
#include "model/gears.h"

#include "model/states.h"

enum { NOT_GIVEN = -1, DIFFERS = -2 };

static int64_t common_size(const named_axes *entry, const frit_tensor *const inputs[]) {
    int64_t size = NOT_GIVEN;
    EACH (place, entry->places) {
        const frit_tensor *input = inputs[place->input];
        if (!input || state_is_unset(input)) continue;
        if (size != NOT_GIVEN && size != input->shape[place->axis]) return DIFFERS;
        size = input->shape[place->axis];
    }
    return size;
}

int choose_gear(const size_names *names, const frit_tensor *const inputs[]) {
    int gear = names->gear_count ? 0 : NO_GEAR;
    EACH (entry, names->geared) {
        int64_t size = common_size(entry, inputs);
        int position = 0;
        while (position < entry->gears.count && entry->gears.at[position] != size) position++;
        if (position == entry->gears.count) return NO_GEAR;
        gear = gear * entry->gears.count + position;
    }
    return gear;
}

const char *broken_hint(const size_names *names, const frit_tensor *const inputs[]) {
    EACH (entry, names->hinted)
        if (common_size(entry, inputs) == DIFFERS) return entry->name;
    return NULL;
}

int64_t gear_size(const size_names *names, int gear, int position) {
    for (int later = names->geared.count - 1; later > position; later--)
        gear /= names->geared.at[later].gears.count;
    const named_axes *entry = &names->geared.at[position];
    return entry->gears.at[gear % entry->gears.count];
}
