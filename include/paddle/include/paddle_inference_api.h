// One of the two paths by which programs include Paddle's predictor.
#pragma once

#include "../../proa/paddle_infer.h"
