// The two skeletons that compute a Product. product_kernel.cpp defines what they leave open.
#pragma once

namespace proa::grid {

inline constexpr const char* kProductDefinitions = R"(
enum { A, B, C };
typedef struct { i64 at[PLACE_SIZE]; } Place;
typedef struct ALIGNED(16) { Sum at[4]; } Four;

FUNCTION i64 least(i64 x, i64 y) { return x < y ? x : y; }
/* Takes the innermost digit off an index. */
FUNCTION i64 take(u64* index, u64 size) {
  const u64 whole = *index;
  *index = 0;
  if (whole < size) return whole;
  *index = whole / size;
  return whole - *index * size;
}
)";

/// A group computes a tile of ROWS by COLUMNS, and each of its threads 4 by 8 of that. The places
/// of the rows and of a run of terms are tabled, so the loads neither divide nor know of
/// convolutions.
inline constexpr const char* kTiledProduct = R"(
  SHARED Place rows[ROWS];
  SHARED Place terms[THREADS];
  SHARED Four a_tile[DEPTH][ROWS / 4 + 1];
  SHARED Four b_tile[DEPTH][COLUMNS / 4 + 1];
  u64 group = GROUP_ID;
  const i64 first_column = take(&group, column_tiles) * COLUMNS;
  const i64 first_row = take(&group, row_tiles) * ROWS;
  const i64 part = take(&group, parts);
  const i64 end = least(part * part_terms + part_terms, term_count);
  /* A row or column past the end repeats the last, and is not stored. */
  for (u32 i = THREAD_ID; i < ROWS; i += THREADS) {
    Place row = ORIGIN;
    ADD_batch(row, group);
    ADD_row(row, least(first_row + i, row_count - 1));
    rows[i] = row;
  }
  Sum totals[4][8] = {{0}};
  i64 run = part * part_terms;
  do {
    const u32 count = (u32)least(end - run, THREADS);
    Place own = {{0}};
    if (THREAD_ID < count) ADD_term(own, run + THREAD_ID);
    terms[THREAD_ID] = own;
    BARRIER();
    Sum sums[4][8] = {{0}};
    u32 done = 0;
    do {
      /* Neighbouring threads load neighbouring elements, whichever way those lie. */
      const u32 spread = THREADS / DEPTH;
      const u32 a_depth = a_by_terms ? THREAD_ID % DEPTH : THREAD_ID / spread;
      const u32 a_first = a_by_terms ? THREAD_ID / DEPTH : THREAD_ID % spread;
      const Place term = terms[done + a_depth];
      for (u32 n = 0; n < ROWS / spread; ++n) {
        const u32 i = a_first + n * spread;
        const int has = (done + a_depth < count) & INSIDE(rows[i], term);
        a_tile[a_depth][i / 4].at[i % 4] = has ? a[rows[i].at[A] + term.at[A]] : 0;
      }
      const u32 b_depth = b_by_terms ? THREAD_ID % DEPTH : THREAD_ID / spread;
      const u32 b_first = b_by_terms ? THREAD_ID / DEPTH : THREAD_ID % spread;
      const i64 b_start = rows[0].at[B] + terms[done + b_depth].at[B];
      for (u32 n = 0; n < COLUMNS / spread; ++n) {
        const u32 j = b_first + n * spread;
        const i64 at = b_start + least(first_column + j, column_count - 1) * column_b;
        b_tile[b_depth][j / 4].at[j % 4] = done + b_depth < count ? b[at] : 0;
      }
      BARRIER();
      const u32 down = THREAD_ID / (COLUMNS / 8), across = THREAD_ID % (COLUMNS / 8) * 2;
      for (u32 k = 0; k < DEPTH; ++k) {
        const Four x = a_tile[k][down];
        const Four y[2] = {b_tile[k][across], b_tile[k][across + 1]};
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
#pragma unroll
          for (u32 j = 0; j < 8; ++j) sums[i][j] = ADD_PRODUCT(x.at[i], y[j / 4].at[j % 4], sums[i][j]);
        }
      }
      BARRIER();
      done += DEPTH;
    } while (done < count);
#pragma unroll
    for (u32 i = 0; i < 32; ++i) totals[i / 8][i % 8] += sums[i / 8][i % 8];
    run += THREADS;
  } while (run < end);
#pragma unroll
  for (u32 i = 0; i < 32; ++i) {
    const u32 row = THREAD_ID / (COLUMNS / 8) * 4 + i / 8;
    const i64 column = first_column + THREAD_ID % (COLUMNS / 8) * 8 + i % 8;
    if (first_row + row < row_count && column < column_count) {
      c[rows[row].at[C] + column * column_c + part * part_c] = (Element)totals[i / 8][i % 8];
    }
  }
)";

/// For products that would leave most of a tile empty. WIDTH outputs that lie alike in the windows
/// have `lanes` threads, which take turns at their terms.
inline constexpr const char* kDirectProduct = R"(
  SHARED Place terms[THREADS];
  SHARED Sum totals[WIDTH][THREADS];
  u64 part = GROUP_ID;
  const u32 lanes = 1 << lane_bits, lane = THREAD_ID & (lanes - 1);
  const i64 output = (take(&part, blocks) * THREADS + THREAD_ID) >> lane_bits;
  const i64 end = least(part * part_terms + part_terms, term_count);
  Place place = ORIGIN;
  ADD_output(place, least(output, output_count - 1));
  for (u32 j = 0; j < WIDTH; ++j) totals[j][THREAD_ID] = 0;
  i64 run = part * part_terms;
  do {
    const u32 count = (u32)least(end - run, THREADS);
    if (THREAD_ID < count) {
      Place own = {{0}};
      ADD_term(own, run + THREAD_ID);
      terms[THREAD_ID] = own;
    }
    BARRIER();
    Sum sums[WIDTH] = {0};
    for (u32 i = lane; i < count; i += lanes) {
      if (!INSIDE(place, terms[i])) continue;
      const i64 in_a = place.at[A] + terms[i].at[A], in_b = place.at[B] + terms[i].at[B];
#pragma unroll
      for (u32 j = 0; j < WIDTH; ++j) {
        sums[j] = ADD_PRODUCT(a[in_a + j * apart_a], has_b ? b[in_b + j * apart_b] : 1, sums[j]);
      }
    }
#pragma unroll
    for (u32 j = 0; j < WIDTH; ++j) totals[j][THREAD_ID] += sums[j];
    BARRIER();
    run += THREADS;
  } while (run < end);
  if (lane == 0 && output < output_count) {
    for (u32 j = 0; j < WIDTH; ++j) {
      Sum total = 0;
      for (u32 i = 0; i < lanes; ++i) total += totals[j][THREAD_ID + i];
      c[place.at[C] + j * apart_c + part * part_c] = (Element)total;
    }
  }
)";

}  // namespace proa::grid
