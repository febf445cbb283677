#[derive(Clone, Copy, Default)]
pub struct Tensor {
    exists: bool,
    is_given: bool, // by the caller; any other tensor lies in the workspace
    address: Int,
    dtype: Text,
    item_bytes: Int,
    shape: Shape,
    strides: Shape,
}

impl Tensor {
    fn viewed(self, shape: Shape, strides: Shape) -> Self {
        Self { shape, strides, ..self }
    }

    fn retyped(self, dtype: Text) -> Self {
        Self { dtype, ..self }
    }
}

// Declares a row of the constant tables, with a constructor that takes the fields in order.
macro_rules! table_row {
    ($name:ident { $($field:ident: $kind:ty,)* }) => {
        #[derive(Clone, Copy)]
        pub struct $name { $($field: $kind,)* }

        impl $name {
            const fn new($($field: $kind,)*) -> Self {
                Self { $($field,)* }
            }
        }
    };
}

// A part of an operand's shape: a named axis, any number of them, or a derived size.
table_row!(Dimension {
    name: Text,
    is_several: bool,
    multiple_of: Int,
    size: SizeFunction,
});

// A parameter of a kernel's record.
table_row!(Operand {
    name: Text,
    spec_name: Text,
    role: Text,
    size: Int, // its bytes in the kernel's list of arguments
    is_optional: bool,
    zeroed: Int,
    packing: Text,
    stride_of: Text,
    usage: Text,
    read_as: Text,
    shape: Span<Dimension>,
    shape_text: Text,
    count: SizeFunction, // its value if it is a count, and a workspace's elements
});

// A kernel's record.
table_row!(Entry {
    name: Text,
    file: Text,
    spec: Text,
    pattern: Text,
    dtype: Text,
    target: Text,
    saturate: bool,
    operands: Span<Operand>,
    dtypes: Span<Text>, // of the operands
    columns: Int,
    threads: Int,
    elements_per_block: Int,
    tile_rows: Int,
    tile_columns: Int,
    resident_blocks: Int,
    blocks: SizeFunction,
    cluster: SizeFunction,
    is_dependent: bool,
    batch_invariant: bool,
});

// An op's name, its kernels, and its dtypes as text for messages.
pub struct Op(Text, &'static [Entry], Text);

// The bytes of a scalar argument in the low end of a word, if it fits.
fn scalar_word((real, integer): (f64, Option<Int>), dtype: Text, must_be_exact: bool) -> Option<Int> {
    match dtype {
        "f64" => Some(real.to_bits() as Int),
        "f32" => {
            let narrow = real as f32;
            let is_near = !must_be_exact && narrow.is_finite() == real.is_finite();
            (is_near || f64::from(narrow) == real).then_some(narrow.to_bits().into())
        }
        "bool" => integer.filter(|word| (0..2).contains(word)),
        "i64" => integer,
        _ => {
            let bits: u32 = dtype[1..].parse().ok()?;
            let lowest: Int = if dtype.starts_with('u') { 0 } else { -(1 << (bits - 1)) };
            integer.filter(|word| (lowest..lowest + (1 << bits)).contains(word))
        }
    }
}

// The same, once it is known to survive the kernel's own conversion to an integer, if there is one.
fn checked_word(operand: &Operand, number: (f64, Option<Int>), dtype: Text) -> Outcome<Int> {
    let is_converted = !operand.read_as.is_empty();
    let word = |dtype| match scalar_word(number, dtype, is_converted) {
        Some(word) => Ok(word),
        None => refuse(Reason::Argument, format!("{} does not fit {dtype}", operand.spec_name)),
    };
    if is_converted {
        word(operand.read_as)?;
    }
    word(dtype)
}

// One call while its plan runs. It allocates no device memory, so it refuses what needs a copy.
pub struct CallState {
    kernels: Span<Entry>,
    dtypes: Text,
    tensors: RefCell<HashMap<Text, Tensor>>,
    sizes: RefCell<HashMap<Text, Shape>>,
    scalars: RefCell<HashMap<Text, (f64, Option<Int>)>>,
    words: RefCell<HashMap<Text, Vec<Int>>>,
    plan: RefCell<Plan>,
}

pub fn run(Op(name, kernels, dtypes): Op, plan: impl Fn(&CallState) -> Outcome<()>) -> Outcome<Plan> {
    let call = CallState {
        kernels: Span(kernels),
        dtypes,
        tensors: Default::default(),
        sizes: Default::default(),
        scalars: Default::default(),
        words: Default::default(),
        plan: Default::default(),
    };
    plan(&call).or_else(|error| refuse(error.reason, format!("{name}: {error}")))?;
    Ok(call.plan.into_inner())
}

impl CallState {
    pub fn give(&self, name: Text, given: Option<&super::Tensor>) -> Outcome<()> {
        let Some(given) = given else { return Ok(()) };
        let shape = list(given.shape)?;
        require_measurable(name, shape)?;
        let strides = given.strides.map_or_else(|| Ok(row_major(shape)), list)?;
        if strides.size() != shape.size() {
            return refuse(Reason::Shape, format!("{name} needs one stride for each axis"));
        }
        let (dtype, item_bytes) = given.dtype.name_and_bytes();
        let address = given.address as Int;
        let view =
            Tensor { exists: true, is_given: true, address, dtype, item_bytes, shape, strides };
        require_reachable(name, view)?;
        if address == 0 && product(shape) != 0 {
            return refuse(Reason::Argument, format!("{name} has no data"));
        }
        if product(shape) != 0 {
            let (below, above) = (reach(view, -1) as u64, (reach(view, 1) + item_bytes) as u64);
            let bytes = given.address.saturating_sub(below)..given.address.saturating_add(above);
            self.plan.borrow_mut().tensors.push((name, bytes));
        }
        self.put(name, view);
        Ok(())
    }

    pub fn set_real(&self, name: Text, real: f64) {
        // A double of 2^53 or more may be a rounded integer.
        let is_integer = real.abs() < (1u64 << 53) as f64 && real.floor() == real;
        self.scalars.borrow_mut().insert(name, (real, is_integer.then_some(real as Int)));
    }

    pub fn set_integer(&self, name: Text, value: impl Into<Int>) {
        let integer = value.into();
        self.scalars.borrow_mut().insert(name, (integer as f64, Some(integer)));
    }

    fn tensor(&self, name: Text) -> Tensor {
        self.tensors.borrow().get(name).copied().unwrap_or_default()
    }

    fn put(&self, name: Text, tensor: Tensor) {
        self.tensors.borrow_mut().insert(name, tensor);
    }

    fn knows(&self, name: Text) -> bool {
        self.sizes.borrow().contains_key(name)
    }

    fn axes(&self, name: Text) -> Shape {
        self.sizes.borrow().get(name).copied().unwrap_or(Shape::of(&[0]))
    }

    fn size(&self, name: Text) -> Int {
        product(self.axes(name))
    }

    fn set_axes(&self, name: Text, shape: Shape) {
        self.sizes.borrow_mut().insert(name, shape);
    }

    // Appends eight bytes to a struct or scalar argument that the plan builds.
    fn add_word(&self, name: Text, word: Int) {
        self.words.borrow_mut().entry(name).or_default().push(word);
    }

    fn can_copy(&self) -> bool {
        false
    }

    fn copy(&self, name: Text) -> Outcome<()> {
        refuse(Reason::Layout, format!("{name} must be dense here, and lie apart from the outputs"))
    }

    fn allocate(&self, name: Text, _dtype: Text, _shape: Shape) -> Outcome<()> {
        refuse(Reason::Layout, format!("{name} must be dense here, and lie apart from the inputs"))
    }

    fn outputs_are_known(&self) {}

    fn scratch(&self, name: Text, dtype: Text, count: Int, zeroed: Int) -> Outcome<()> {
        let mut known = DType::ALL.iter().map(|dtype| dtype.name_and_bytes());
        let item_bytes = known.find(|pair| pair.0 == dtype).map_or(0, |pair| pair.1);
        let mut plan = self.plan.borrow_mut();
        let address = plan.workspace_bytes as Int;
        let bytes = divide_up(count * item_bytes, WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT;
        plan.workspace_bytes += bytes as usize;
        if zeroed > 0 {
            plan.zeroed.push((address as u64, (zeroed * item_bytes) as usize));
        }
        let part = Tensor { exists: true, address, dtype, item_bytes, ..Default::default() };
        self.put(name, part.viewed(Shape::of(&[count]), Shape::of(&[1])));
        Ok(())
    }

    fn argument(&self, operand: &Operand, dtype: Text) -> Outcome<Argument> {
        let tensor = self.tensor(operand.name);
        let mut words = match (operand.role, self.scalars.borrow().get(operand.name)) {
            ("count", _) => vec![(operand.count)(self)],
            ("scalar", Some(&number)) => vec![checked_word(operand, number, dtype)?],
            ("scalar" | "struct", _) => self.words.borrow()[operand.name].clone(),
            _ => vec![tensor.address],
        };
        words.resize(divide_up(operand.size, 8) as usize, 0);
        Ok(Argument { words, is_in_workspace: tensor.exists && !tensor.is_given })
    }

    fn start(&self, kernel: &Entry, blocks: Int, cluster: Int) -> Outcome<()> {
        let operands = kernel.operands.into_iter().zip(kernel.dtypes);
        let arguments = operands.map(|(operand, dtype)| self.argument(operand, dtype));
        let arguments = arguments.collect::<Outcome<_>>()?;
        let launch = Launch {
            kernel: kernel.name,
            file: kernel.file,
            blocks: blocks as u32,
            threads: kernel.threads as u32,
            cluster: cluster as u32,
            is_dependent: kernel.is_dependent,
        };
        self.plan.borrow_mut().launches.push((launch, arguments));
        Ok(())
    }
}
