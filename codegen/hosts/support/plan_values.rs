use super::{Argument, DType, Error, Launch, Plan, Reason, WORKSPACE_ALIGNMENT};
use std::cell::RefCell;
use std::cmp::{max as larger, min as smaller};
use std::collections::HashMap;

pub type Int = i64;
pub type Text = &'static str;
pub type Outcome<T> = Result<T, Error>;
type SizeFunction = fn(&CallState) -> Int;

fn refuse<T>(reason: Reason, message: impl Into<String>) -> Outcome<T> {
    Err(Error { reason, message: message.into() })
}

fn magnitude(number: Int) -> Int {
    number.abs()
}

fn down(start: Int, stop: Int) -> impl Iterator<Item = Int> {
    (stop + 1..=start).rev()
}

// A negative index counts from the end, as in Python.
fn item<T>(items: &[T], index: Int) -> &T {
    &items[if index < 0 { index + items.len() as Int } else { index } as usize]
}

// A list with a fixed capacity, which needs no heap.
#[derive(Clone, Copy)]
pub struct List<T, const CAPACITY: usize> {
    length: usize,
    items: [T; CAPACITY],
}

const MOST_AXES: usize = 12;
pub type Shape = List<Int, { MOST_AXES + 3 }>; // a result can exceed MOST_AXES

impl<T: Copy + Default, const CAPACITY: usize> Default for List<T, CAPACITY> {
    fn default() -> Self {
        Self { length: 0, items: [T::default(); CAPACITY] }
    }
}

impl<T: Copy + Default, const CAPACITY: usize> List<T, CAPACITY> {
    fn of(items: &[T]) -> Self {
        let mut list = Self::default();
        items.iter().for_each(|&item| list.push(item));
        list
    }

    fn size(&self) -> Int {
        self.length as Int
    }

    fn push(&mut self, item: T) {
        self.items[self.length] = item;
        self.length += 1;
    }

    // Python's slices.
    fn between(&self, start: Int, stop: Int) -> Self {
        let size = self.size();
        let bound = |index: Int| (index + if index < 0 { size } else { 0 }).clamp(0, size) as usize;
        Self::of(&self.items[bound(start)..larger(bound(start), bound(stop))])
    }

    fn starting(&self, start: Int) -> Self {
        self.between(start, self.size())
    }

    fn before(&self, stop: Int) -> Self {
        self.between(0, stop)
    }
}

impl<T, const CAPACITY: usize> std::ops::Index<Int> for List<T, CAPACITY> {
    type Output = T;
    fn index(&self, index: Int) -> &T {
        item(&self.items[..self.length], index)
    }
}

impl<T, const CAPACITY: usize> IntoIterator for List<T, CAPACITY> {
    type Item = T;
    type IntoIter = std::iter::Take<std::array::IntoIter<T, CAPACITY>>;
    fn into_iter(self) -> Self::IntoIter {
        IntoIterator::into_iter(self.items).take(self.length)
    }
}

impl<T: Copy + Default, const CAPACITY: usize> std::ops::Add for List<T, CAPACITY> {
    type Output = Self;
    fn add(mut self, back: Self) -> Self {
        back.into_iter().for_each(|item| self.push(item));
        self
    }
}

impl Shape {
    fn contains(&self, wanted: Int) -> bool {
        self.into_iter().any(|item| item == wanted)
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        self.into_iter().eq(*other)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sizes: Vec<_> = self.into_iter().map(|size| size.to_string()).collect();
        write!(formatter, "({}{})", sizes.join(", "), if self.length == 1 { "," } else { "" })
    }
}

pub fn list(values: &[Int]) -> Outcome<Shape> {
    if values.len() > MOST_AXES {
        let message = format!("a shape or a list needs from 0 to {MOST_AXES} numbers");
        return refuse(Reason::Shape, message);
    }
    Ok(Shape::of(values))
}

fn product(shape: Shape) -> Int {
    shape.into_iter().product()
}

// The bits of ceil(2^(64 + shift) / size).
fn reciprocal(size: Int, shift: Int) -> Int {
    (1u128 << (64 + shift)).div_ceil(size as u128) as Int
}

// A view of a constant array.
#[derive(Clone, Copy)]
pub struct Span<T: 'static>(&'static [T]);

impl<T> Span<T> {
    fn size(&self) -> Int {
        self.0.len() as Int
    }

    fn at(&self, index: Int) -> &'static T {
        item(self.0, index)
    }
}

impl Span<Text> {
    fn contains(&self, wanted: Text) -> bool {
        self.0.contains(&wanted)
    }
}

impl std::ops::Index<Int> for Span<Text> {
    type Output = Text;
    fn index(&self, index: Int) -> &Text {
        self.at(index)
    }
}

impl<T> IntoIterator for Span<T> {
    type Item = &'static T;
    type IntoIter = std::slice::Iter<'static, T>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
