//! Runs plans through cudarc. Nothing here is particular to an op.
use std::collections::HashMap;
use std::ffi::{c_void, CString};
use std::sync::Arc;

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
use cudarc::driver::sys::{self, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH};
use cudarc::driver::{result, CudaStream, DevicePtr};

use crate::{ops, Outcome};

const PTX: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

pub struct Gpu {
    stream: Arc<CudaStream>,
    modules: HashMap<&'static str, sys::CUmodule>,
    has_clusters: bool,
}

impl Gpu {
    pub fn new(stream: Arc<CudaStream>) -> Outcome<Self> {
        stream.context().bind_to_thread()?;
        let mut modules = HashMap::new();
        for &(file, ptx) in PTX {
            let text = CString::new(ptx)?;
            modules.insert(file, unsafe { result::module::load_data(text.as_ptr().cast())? });
        }
        let has_clusters = stream.context().attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)? != 0;
        Ok(Self { stream, modules, has_clusters })
    }

    /// # Safety
    /// The plan's tensors must be live memory on this GPU.
    pub unsafe fn run(&mut self, plan: &ops::Plan) -> Outcome<()> {
        let stream = self.stream.clone();
        let workspace = stream.alloc::<u8>(plan.workspace_bytes().max(1))?;
        let (address, _in_use) = workspace.device_ptr(&stream);
        plan.run(self, address, workspace.len())
    }
}

impl ops::Device for Gpu {
    type Error = Box<dyn std::error::Error>;

    unsafe fn zero(&mut self, address: u64, bytes: usize) -> Outcome<()> {
        Ok(result::memset_d8_async(address, 0, bytes, self.stream.cu_stream())?)
    }

    unsafe fn launch(
        &mut self,
        launch: &ops::Launch,
        arguments: &mut [*mut c_void],
    ) -> Outcome<()> {
        let name = CString::new(launch.kernel)?;
        let kernel = result::module::get_function(self.modules[launch.file], name)?;
        let mut attributes = Vec::new();
        let mut config = sys::CUlaunchConfig {
            gridDimX: launch.blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: launch.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: self.stream.cu_stream(),
            attrs: std::ptr::null_mut(),
            numAttrs: 0,
        };
        if self.has_clusters && launch.cluster > 1 {
            // Some GPUs hold clusters of 16 blocks, and a MIG slice may hold fewer than 8.
            let allowance = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            sys::cuFuncSetAttribute(kernel, allowance, 1).result()?;
            let mut largest = 1;
            sys::cuOccupancyMaxPotentialClusterSize(&mut largest, kernel, &config).result()?;
            let size = launch.cluster.min(largest as u32);
            let mut cluster: sys::CUlaunchAttribute = std::mem::zeroed();
            cluster.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
            cluster.value.clusterDim.x = size;
            (cluster.value.clusterDim.y, cluster.value.clusterDim.z) = (1, 1);
            config.gridDimX *= size;
            attributes.push(cluster);
        }
        // Code that was built for a GPU before sm_90 does not wait, so it must not start early.
        let version = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION;
        if launch.is_dependent && result::function::get_function_attribute(kernel, version)? >= 90 {
            let mut early_start: sys::CUlaunchAttribute = std::mem::zeroed();
            early_start.id =
                sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            early_start.value.programmaticStreamSerializationAllowed = 1;
            attributes.push(early_start);
        }
        (config.attrs, config.numAttrs) = (attributes.as_mut_ptr(), attributes.len() as u32);
        let none = std::ptr::null_mut();
        Ok(sys::cuLaunchKernelEx(&config, kernel, arguments.as_mut_ptr(), none).result()?)
    }
}
