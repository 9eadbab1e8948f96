! Solves -u'' = 2 with a matrix whose indices count from one, and a preconditioner written in Fortran.
!
!     gfortran PREFIX/include/ambivec.f90 solve.f90 $(pkg-config --libs ambivec)
module problem
  use ambivec
  implicit none
  integer(c_int64_t), parameter :: n = 50

contains

  ! Stops with the library's message if a call has failed.
  subroutine try(status)
    integer(c_int32_t), intent(in) :: status
    interface
      subroutine puts(text) bind(c)
        import
        type(c_ptr), value :: text
      end subroutine
    end interface
    if (status == AMBIVEC_OK) return
    call puts(ambivec_message())
    error stop
  end subroutine

  integer(c_int32_t) function halve(data, queue, x, y) bind(c)
    type(c_ptr), value :: data, queue, x, y
    halve = ambivec_axpby(y, 0.5_c_double, x, 0.0_c_double)
  end function
end module

program solve
  use problem
  implicit none
  real(c_double), parameter :: h = 1.0_c_double / (n + 1)
  integer(c_int32_t), target :: row_starts(n + 1), columns(3 * n)
  real(c_double), target :: values(3 * n)
  real(c_double), pointer :: u(:)
  real(c_double) :: iterations, error
  type(c_ptr) :: context, queue, a, preconditioner, b, x, cg, view
  integer :: i, j, next

  next = 1
  do i = 1, n
    row_starts(i) = next
    do j = max(i - 1, 1), min(i + 1, int(n))
      columns(next) = j
      values(next) = merge(2, -1, i == j)
      next = next + 1
    end do
  end do
  row_starts(n + 1) = next

  call try(ambivec_context_create("auto" // c_null_char, c_null_ptr, context))
  call try(ambivec_context_queue(context, queue))
  call try(ambivec_matrix_create(queue, AMBIVEC_F64, n, n, AMBIVEC_I32, 1, c_loc(row_starts), c_loc(columns), &
                                 c_loc(values), c_null_ptr, a))
  call try(ambivec_operator_create(AMBIVEC_F64, c_funloc(halve), c_null_ptr, preconditioner))
  call try(ambivec_vector_create(queue, AMBIVEC_F64, n, b))
  call try(ambivec_vector_create_like(b, x))
  call try(ambivec_fill(b, 2 * h**2))
  call try(ambivec_solver_create("cg" // c_null_char, c_null_ptr, cg))
  call try(ambivec_solve(cg, a, preconditioner, b, x))
  call try(ambivec_solver_query(cg, "iterations" // c_null_char, iterations))

  call try(ambivec_vector_get(x, AMBIVEC_HOST, AMBIVEC_READ, view))
  call c_f_pointer(view, u, [n])
  error = maxval(abs(u - [(i * h * (1 - i * h), i = 1, n)]))
  call try(ambivec_vector_restore(x, view))
  print '(i0, a, es8.1)', nint(iterations), " iterations, largest error ", error

  call try(ambivec_solver_destroy(cg))
  call try(ambivec_vector_destroy(x))
  call try(ambivec_vector_destroy(b))
  call try(ambivec_operator_destroy(preconditioner))
  call try(ambivec_operator_destroy(a))
  call try(ambivec_context_destroy(context))
  if (.not. error < 1e-8_c_double) error stop
end program
