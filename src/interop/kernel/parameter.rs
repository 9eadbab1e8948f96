//! The types that make up a kernel's signature, and how their values become the words of a launch.

use std::{marker::PhantomData, slice};

pub(super) use sealed::{Packed, Unpacker};

use crate::{IndexSet, Number, VectorMut, VectorRef, coherence::Mode, element::Dtype, engine::Word};

/// One parameter of a kernel, or a tuple of up to 16 of them. Tuples may nest. The trait is sealed.
///
/// | Parameter | Argument of a launch | In the source | On the host |
/// |---|---|---|---|
/// | [`Read<f64>`] | [`VectorRef`] | `const double*` | `&[f64]` |
/// | [`ReadWrite<f64>`], [`Write<f64>`] | [`VectorMut`] | `double*` | `&mut [f64]` |
/// | [`Indices`] | `&IndexSet` | `const unsigned*` | `&[u32]` |
/// | `f32`, `f64` | itself | `float`, `double` | itself |
/// | `i32`, `u32` | itself | `int`, `unsigned` | itself |
/// | `i64`, `u64`, `usize` | itself | `long long`, `unsigned long long` | itself |
///
/// Vectors of `f32` are `float` likewise. A complex vector converts to a pointer to any type, such as `double2`, or
/// `double` for its parts. An empty vector is a null pointer.
pub trait Parameter: sealed::Sealed + 'static {
    /// What a launch takes.
    type Argument<'a>;
    /// What the host's version gets.
    type OnHost<'a>;

    #[doc(hidden)]
    fn declare(types: &mut Vec<&'static str>);

    #[doc(hidden)]
    fn pack<'a>(argument: &'a Self::Argument<'_>, words: &mut Packed<'a>);

    /// # Safety
    /// The words are those of a launch that runs now, with this parameter next.
    #[doc(hidden)]
    unsafe fn unpack<'a>(words: &mut Unpacker<'a>) -> Self::OnHost<'a>;
}

mod sealed {
    pub trait Sealed {}

    #[derive(Default)]
    pub struct Packed<'a>(pub(crate) crate::engine::WordList<'a>);

    /// The words of a launch that are yet to be read.
    pub struct Unpacker<'a> {
        pub(super) parameters: &'a [u64],
        pub(super) sizes: &'a [u64],
        pub(super) poisons: bool,
    }
}

impl<'a> Unpacker<'a> {
    /// `words` has `parameters` words, then the bytes of each array among them.
    pub(super) fn new(words: &'a [u64], parameters: usize, poisons: bool) -> Self {
        let (parameters, sizes) = words.split_at(parameters);
        Self { parameters, sizes, poisons }
    }

    pub(super) fn word(&mut self) -> &'a u64 {
        self.parameters.split_off_first().expect("a launch has a word for each parameter")
    }

    fn array<T>(&mut self) -> (*mut T, usize) {
        match (*self.word(), *self.sizes.split_off_first().expect("a launch has a size for each array")) {
            (_, 0) => (std::ptr::dangling_mut(), 0),
            (at, bytes) => (at as *mut T, bytes as usize / size_of::<T>()),
        }
    }

    /// # Safety
    /// The next parameter is an array of `T` that nothing writes meanwhile.
    pub(super) unsafe fn shared<T>(&mut self) -> &'a [T] {
        let (at, len) = self.array();
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(at, len) }
    }

    /// # Safety
    /// The next parameter is an array of `T` that nothing else touches meanwhile.
    pub(super) unsafe fn exclusive<T: Number>(&mut self, mode: Mode) -> &'a mut [T] {
        let (at, len) = self.array();
        // SAFETY: the caller's promise.
        let values = unsafe { slice::from_raw_parts_mut(at, len) };
        if self.poisons && !mode.reads() {
            values.fill(T::of_real(f64::NAN));
        }
        values
    }
}

/// The type of a vector's address in the source. Users have their own complex types.
pub(super) fn pointer_to(ty: Dtype, mode: Mode) -> &'static str {
    match (ty, mode) {
        (Dtype::F32, Mode::Read) => "const float*",
        (Dtype::F64, Mode::Read) => "const double*",
        (_, Mode::Read) => "AmbivecPointer<const void>",
        (Dtype::F32, _) => "float*",
        (Dtype::F64, _) => "double*",
        _ => "AmbivecPointer<void>",
    }
}

/// A vector that the kernel only reads.
#[derive(Debug)]
pub struct Read<T>(PhantomData<T>);

/// A vector that the kernel may read and write.
#[derive(Debug)]
pub struct ReadWrite<T>(PhantomData<T>);

/// A vector of which the kernel sets every entry and reads none, so its old values are never copied.
#[derive(Debug)]
pub struct Write<T>(PhantomData<T>);

/// The positions of an [`IndexSet`].
#[derive(Debug)]
pub struct Indices(());

impl<T: Number> sealed::Sealed for Read<T> {}

impl<T: Number> Parameter for Read<T> {
    type Argument<'a> = VectorRef<'a, T>;
    type OnHost<'a> = &'a [T];

    fn declare(types: &mut Vec<&'static str>) {
        types.push(pointer_to(T::DTYPE, Mode::Read));
    }

    #[inline]
    fn pack<'a>(argument: &'a VectorRef<'_, T>, words: &mut Packed<'a>) {
        words.0.push(argument.input());
    }

    unsafe fn unpack<'a>(words: &mut Unpacker<'a>) -> Self::OnHost<'a> {
        // SAFETY: the launch reads this vector, so it has no writer.
        unsafe { words.shared() }
    }
}

impl sealed::Sealed for Indices {}

impl Parameter for Indices {
    type Argument<'a> = &'a IndexSet;
    type OnHost<'a> = &'a [u32];

    fn declare(types: &mut Vec<&'static str>) {
        types.push("const unsigned*");
    }

    #[inline]
    fn pack<'a>(argument: &'a &IndexSet, words: &mut Packed<'a>) {
        words.0.push(argument.input());
    }

    unsafe fn unpack<'a>(words: &mut Unpacker<'a>) -> Self::OnHost<'a> {
        // SAFETY: an index set is never written again.
        unsafe { words.shared() }
    }
}

macro_rules! outputs {
    ($($name:ident),*) => {$(
        impl<T: Number> sealed::Sealed for $name<T> {}

        impl<T: Number> Parameter for $name<T> {
            type Argument<'a> = VectorMut<'a, T>;
            type OnHost<'a> = &'a mut [T];

            fn declare(types: &mut Vec<&'static str>) {
                types.push(pointer_to(T::DTYPE, Mode::$name));
            }

            #[inline]
            fn pack<'a>(argument: &'a VectorMut<'_, T>, words: &mut Packed<'a>) {
                words.0.push(argument.output(Mode::$name));
            }

            unsafe fn unpack<'a>(words: &mut Unpacker<'a>) -> Self::OnHost<'a> {
                // SAFETY: the launch took an exclusive view, and follows all other work on it.
                unsafe { words.exclusive(Mode::$name) }
            }
        }
    )*};
}

outputs!(ReadWrite, Write);

/// Each number goes into the low bytes of a word, by way of the unsigned type of its size.
macro_rules! numbers {
    ($($number:ty as $bits:ty = $declared:literal),*) => {$(
        impl sealed::Sealed for $number {}

        impl Parameter for $number {
            type Argument<'a> = Self;
            type OnHost<'a> = Self;

            fn declare(types: &mut Vec<&'static str>) {
                types.push($declared);
            }

            #[inline]
            fn pack<'a>(argument: &'a Self, words: &mut Packed<'a>) {
                words.0.push(Word::Number(bytemuck::cast::<Self, $bits>(*argument) as usize));
            }

            unsafe fn unpack(words: &mut Unpacker<'_>) -> Self {
                bytemuck::cast(*words.word() as $bits)
            }
        }
    )*};
}

numbers!(
    f32 as u32 = "float",
    f64 as u64 = "double",
    i32 as u32 = "int",
    u32 as u32 = "unsigned",
    i64 as u64 = "long long",
    u64 as u64 = "unsigned long long",
    usize as usize = "unsigned long long"
);

/// Implements the trait for the tuple of these types, and for each of its tails.
macro_rules! tuples {
    () => {};
    ($first:ident $first_value:ident $($ty:ident $value:ident)*) => {
        tuples!(@one $first $first_value $($ty $value)*);
        tuples!($($ty $value)*);
    };
    (@one $($ty:ident $value:ident)*) => {
        impl<$($ty: Parameter),*> sealed::Sealed for ($($ty,)*) {}

        impl<$($ty: Parameter),*> Parameter for ($($ty,)*) {
            type Argument<'a> = ($($ty::Argument<'a>,)*);
            type OnHost<'a> = ($($ty::OnHost<'a>,)*);

            fn declare(types: &mut Vec<&'static str>) {
                $($ty::declare(types);)*
            }

            #[inline]
            fn pack<'a>(($($value,)*): &'a Self::Argument<'_>, words: &mut Packed<'a>) {
                $($ty::pack($value, words);)*
            }

            unsafe fn unpack<'a>(words: &mut Unpacker<'a>) -> Self::OnHost<'a> {
                // SAFETY: the caller's promise; the members come in the order in which they were packed.
                unsafe { ($($ty::unpack(words),)*) }
            }
        }
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);
