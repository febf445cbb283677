/// A view of device memory. Nothing here reads or frees it.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub address: u64,
    pub dtype: DType,
    pub shape: &'a [i64],
    /// In elements. `None` means dense, with the last axis innermost.
    pub strides: Option<&'a [i64]>,
}

impl<'a> Tensor<'a> {
    pub fn dense(address: u64, dtype: DType, shape: &'a [i64]) -> Self {
        Self { address, dtype, shape, strides: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    Dtype = 1,
    Shape,
    Layout,
    Index,
    Argument,
    Workspace,
}

/// Why a call was refused. Nothing was launched.
#[derive(Clone, Debug)]
pub struct Error {
    pub reason: Reason,
    pub message: String,
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// One launch of a grid with one axis, and no dynamic shared memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launch {
    pub kernel: &'static str,
    /// The `.cu` file that defines it.
    pub file: &'static str,
    /// With a `cluster` above 1, this counts clusters.
    pub blocks: u32,
    pub threads: u32,
    /// The blocks in a cluster. Take fewer only if the GPU cannot hold so many, as
    /// `cuOccupancyMaxPotentialClusterSize` tells: that is right too, but changes the last bits.
    pub cluster: u32,
    /// Whether the kernel waits for the one before it by itself. If so, and the loaded function's
    /// `CU_FUNC_ATTRIBUTE_PTX_VERSION` is at least 90, the launch may have the attribute
    /// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`. It is right without it too.
    pub is_dependent: bool,
}

/// Runs the steps of a plan, in order, on one stream.
pub trait Device {
    type Error: From<Error>;

    /// # Safety
    /// The bytes must be device memory that nothing else is using.
    unsafe fn zero(&mut self, address: u64, bytes: usize) -> Result<(), Self::Error>;

    /// # Safety
    /// `arguments` must be the kernel's, as `cuLaunchKernel` takes them.
    unsafe fn launch(
        &mut self,
        launch: &Launch,
        arguments: &mut [*mut std::ffi::c_void],
    ) -> Result<(), Self::Error>;
}

#[derive(Clone, Debug)]
struct Argument {
    words: Vec<i64>,
    is_in_workspace: bool, // if so, its first word is an offset into the workspace
}

/// The launches of one call. It can be run again for as long as its tensors stay where they are.
#[derive(Clone, Debug, Default)]
#[must_use = "a plan does nothing until it is run"]
pub struct Plan {
    workspace_bytes: usize,
    tensors: Vec<(&'static str, std::ops::Range<u64>)>, // the bytes that each spans
    zeroed: Vec<(u64, usize)>,
    launches: Vec<(Launch, Vec<Argument>)>,
}

const WORKSPACE_ALIGNMENT: i64 = 16;

impl Plan {
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// Enqueues the launches, and does not wait.
    ///
    /// # Safety
    /// The call's tensors and the workspace must be device memory of the stated sizes, which stays
    /// alive and is written by nothing else until the launches have ended.
    pub unsafe fn run<D: Device>(
        &self,
        device: &mut D,
        workspace: u64,
        workspace_bytes: usize,
    ) -> Result<(), D::Error> {
        let needed = self.workspace_bytes;
        let is_placed = workspace != 0 && workspace % WORKSPACE_ALIGNMENT as u64 == 0;
        if needed > 0 && (workspace_bytes < needed || !is_placed) {
            let message = format!(
                "the workspace has {workspace_bytes} bytes at {workspace:#x}, and it needs at \
                 least {needed}, aligned to {WORKSPACE_ALIGNMENT}"
            );
            return Err(Error { reason: Reason::Workspace, message }.into());
        }
        for (name, bytes) in &self.tensors {
            if workspace.max(bytes.start) < workspace.saturating_add(needed as u64).min(bytes.end) {
                let message = format!("the workspace overlaps {name}");
                return Err(Error { reason: Reason::Workspace, message }.into());
            }
        }
        for &(offset, bytes) in &self.zeroed {
            unsafe { device.zero(workspace + offset, bytes)? };
        }
        for (launch, arguments) in &self.launches {
            let mut arguments = arguments.clone();
            let mut addresses = Vec::with_capacity(arguments.len());
            for argument in &mut arguments {
                if argument.is_in_workspace {
                    argument.words[0] += workspace as i64;
                }
                addresses.push(argument.words.as_mut_ptr().cast());
            }
            unsafe { device.launch(launch, &mut addresses)? };
        }
        Ok(())
    }
}
