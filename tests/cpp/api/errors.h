// A check of an error's message.
#pragma once

#include <gtest/gtest.h>

/// Expects `expression` to raise a std::runtime_error whose message holds `part`.
#define EXPECT_ERROR(expression, part)                             \
  try {                                                            \
    static_cast<void>(expression);                                 \
    ADD_FAILURE() << #expression " raised nothing";                \
  } catch (const std::runtime_error& error) {                      \
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, error.what()); \
  }
