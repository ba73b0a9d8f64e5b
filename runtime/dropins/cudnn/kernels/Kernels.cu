// cuDNN's one module. Its products are cuBLAS's.
#include "Convolve.h"
#include "Ctc.h"
#include "Elementwise.h"
#include "Recurrent.h"
#include "Reductions.h"
#include "Transpose.h"
#include "Windows.h"
#include "kit/kernels/Upload.h"
