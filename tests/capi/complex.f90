! Fortran's complex arrays have the layout of a complex vector.
program complex_numbers
  use ambivec
  implicit none
  complex(c_float_complex), target :: values(2) = [(1, 2), (0, -1)]
  real(c_double) :: re, im
  type(c_ptr) :: context, queue, x

  if (ambivec_context_create("auto" // c_null_char, c_null_ptr, context) /= AMBIVEC_OK) error stop "context"
  if (ambivec_context_queue(context, queue) /= AMBIVEC_OK) error stop "queue"
  if (ambivec_vector_create(queue, AMBIVEC_COMPLEX_F32, 2_c_int64_t, x) /= AMBIVEC_OK) error stop "create"
  if (ambivec_vector_write(x, c_loc(values)) /= AMBIVEC_OK) error stop "write"
  if (ambivec_axpy_complex(x, -1.0_c_double, 1.0_c_double, x) /= AMBIVEC_OK) error stop "axpy"
  if (ambivec_dot_complex(x, x, 0, re, im) /= AMBIVEC_OK) error stop "dot"
  if (ambivec_vector_read(x, c_loc(values)) /= AMBIVEC_OK) error stop "read"
  if (any(values /= [(-2, 1), (1, 0)]) .or. re /= 4 .or. im /= -4) error stop "wrong values"
  if (ambivec_vector_destroy(x) + ambivec_context_destroy(context) /= AMBIVEC_OK) error stop "destroy"
  print *, "complex numbers from Fortran passed"
end program
