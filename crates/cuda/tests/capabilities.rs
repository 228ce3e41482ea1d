//! Each capability on both sides of its threshold, on described devices.

use std::collections::BTreeSet;

use rushlight_cuda::capabilities::{Description, Vendor, parse_version};

const SMS: [u32; 16] = [52, 53, 60, 61, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 110, 120];

const GFX: &str = "908 90a 940 941 942 950 1030 1100 1101 1102 1150 1151 1200 1201";

/// With CUDA 12.8, driver 570 and cuDNN 9.0.
fn nvidia(sm: u32) -> Description {
    Description {
        vendor: Some(Vendor::Nvidia),
        sm: (sm / 10, sm % 10),
        gpu_count: 1,
        cuda: (12, 8),
        driver: (570, 0),
        cudnn: 90000,
        ..Description::default()
    }
}

/// With ROCm 7.0.
fn amd(gfx: &str) -> Description {
    let number = gfx[..gfx.len() - 1].parse::<u32>().unwrap();
    Description {
        vendor: Some(Vendor::Amd(format!("gfx{gfx}:sramecc+:xnack-"))),
        sm: (number / 10, number % 10),
        gpu_count: 1,
        rocm: (7, 0),
        ..Description::default()
    }
}

fn has(gpu: &Description, name: &str) -> bool {
    gpu.capabilities().find(|(own, _)| *own == name).expect("a capability").1
}

/// Each capability, and the SMs and architectures that have it. `80..` is every one from there on.
const TABLE: [(&str, &str, &str); 33] = [
    ("sm53_or_later", "53..", "908.."),
    ("sm60_or_later", "60..", "908.."),
    ("sm70_or_later", "70..", "908.."),
    ("sm75_or_later", "75..", "908.."),
    ("sm80_or_later", "80..", "908.."),
    ("sm89_or_later", "89..", "908.."),
    ("sm90_or_later", "90..", "908.."),
    ("sm100_or_later", "100..", "1030.."),
    ("sm120_or_later", "120..", "1200.."),
    ("sm89", "89", ""),
    ("sm90", "90", "908 90a"),
    ("sm100", "100", ""),
    ("thor", "101", ""),
    ("jetson", "72 87 101", ""),
    ("cdna2_or_later", "", "90a 942"),
    ("cdna3_or_later", "", "940 941 942 950"),
    ("multi_gpu", "", ""),
    ("cudnn", "52..", "908.."),
    ("flash_attention", "80..", "90a 942 950 1100 1201"),
    ("memory_efficient_attention", "52..", "90a 942 950 1100 1201"),
    ("cudnn_attention", "80..", ""),
    ("fused_attention", "52..", "90a 942 950 1100 1201"),
    ("fused_sdpa", "52..", ""),
    ("composable_kernel_sdpa", "", ""),
    ("bf16", "80..", "908.."),
    ("fp8", "89..", "940 941 942 950 1200 1201"),
    ("fp8_grouped_gemm", "90", ""),
    ("mx_gemm", "100..", "950"),
    ("mxfp8_grouped_gemm", "", ""),
    ("green_contexts", "52..", ""),
    ("generic_sparse", "52..", "908.."),
    ("triton_toolkit", "52..", "908.."),
    ("tf32", "80..", "940 941 942 950"),
];

fn listed(list: &str, all: &[String]) -> Vec<String> {
    match list.strip_suffix("..") {
        Some(first) => all.iter().skip_while(|own| *own != first).cloned().collect(),
        None => list.split_whitespace().map(String::from).collect(),
    }
}

#[test]
fn each_device_has_the_capabilities_of_the_table() {
    let (sms, architectures) = (SMS.map(|sm| sm.to_string()), listed(GFX, &[]));
    for (name, on_nvidia, on_amd) in TABLE {
        let having = sms.iter().filter(|sm| has(&nvidia(sm.parse().unwrap()), name));
        assert_eq!(Vec::from_iter(having.cloned()), listed(on_nvidia, &sms), "{name}");
        let having = architectures.iter().filter(|gfx| has(&amd(gfx), name));
        assert_eq!(Vec::from_iter(having.cloned()), listed(on_amd, &architectures), "{name}");
    }
    let names = BTreeSet::from_iter(nvidia(80).capabilities().map(|(name, _)| name));
    assert_eq!(names, TABLE.iter().map(|row| row.0).collect());
}

#[test]
fn software_moves_the_thresholds() {
    type Change = fn(&mut Description);
    let (older, newer): (Change, Change) = (|gpu| gpu.cuda = (12, 7), |gpu| gpu.cuda = (13, 0));
    let fbgemm: Change = |gpu| gpu.has_fbgemm_genai = true;
    let cases: [(&str, Description, Change, bool); 29] = [
        ("thor", nvidia(101), newer, false),
        ("thor", nvidia(110), newer, true),
        ("jetson", nvidia(101), newer, false),
        ("jetson", nvidia(110), newer, true),
        ("multi_gpu", nvidia(80), |gpu| gpu.gpu_count = 2, true),
        ("multi_gpu", amd("90a"), |gpu| gpu.gpu_count = 2, true),
        ("cudnn", nvidia(80), |gpu| gpu.cudnn = 0, false),
        ("cudnn_attention", nvidia(80), |gpu| gpu.cudnn = 8907, false),
        ("flash_attention", nvidia(90), |gpu| gpu.is_windows = true, false),
        ("composable_kernel_sdpa", amd("942"), |gpu| gpu.has_composable_kernel = true, true),
        ("composable_kernel_sdpa", nvidia(90), |gpu| gpu.has_composable_kernel = true, false),
        ("fp8", amd("942"), |gpu| gpu.rocm = (6, 0), true),
        ("fp8", amd("1200"), |gpu| gpu.rocm = (6, 2), false),
        ("fp8", amd("1200"), |gpu| gpu.rocm = (6, 3), true),
        ("fp8", amd("950"), |gpu| gpu.rocm = (6, 4), false),
        ("fp8", amd("950"), |gpu| gpu.rocm = (6, 5), true),
        ("fp8_grouped_gemm", amd("942"), fbgemm, true),
        ("fp8_grouped_gemm", amd("950"), fbgemm, false),
        ("mx_gemm", amd("950"), |gpu| gpu.rocm = (6, 9), false),
        ("mxfp8_grouped_gemm", nvidia(100), fbgemm, true),
        ("mxfp8_grouped_gemm", nvidia(101), fbgemm, false),
        ("mxfp8_grouped_gemm", nvidia(90), fbgemm, false),
        ("green_contexts", nvidia(90), older, false),
        ("green_contexts", nvidia(90), |gpu| gpu.driver = (569, 99), false),
        ("green_contexts", nvidia(90), |gpu| gpu.driver = (0, 0), false),
        ("green_contexts", nvidia(90), |gpu| gpu.is_windows = true, false),
        ("generic_sparse", amd("90a"), |gpu| gpu.rocm = (5, 0), false),
        ("generic_sparse", amd("90a"), |gpu| gpu.rocm = (5, 1), true),
        ("triton_toolkit", nvidia(90), older, false),
    ];
    for (name, mut gpu, change, expected) in cases {
        change(&mut gpu);
        assert_eq!(has(&gpu, name), expected, "{name} on {gpu:?}");
    }
}

#[test]
fn experimental_attention_adds_five_architectures() {
    for name in ["flash_attention", "memory_efficient_attention", "fused_attention"] {
        let gains = |gfx: &&str| {
            has(&Description { has_experimental_aotriton: true, ..amd(gfx) }, name)
                != has(&amd(gfx), name)
        };
        assert_eq!(
            Vec::from_iter(GFX.split(' ').filter(gains)),
            ["1101", "1102", "1150", "1151", "1200"]
        );
    }
}

#[test]
fn the_override_changes_only_cdna_and_attention() {
    let changed = |gpu: Description, name: &str| {
        let other = Description { architecture_override: Some(name.into()), ..gpu.clone() };
        let differs = other.capabilities().zip(gpu.capabilities()).filter(|(a, b)| a != b);
        Vec::from_iter(differs.map(|((name, _), _)| name)).join(" ")
    };
    let rows =
        "cdna2_or_later cdna3_or_later flash_attention memory_efficient_attention fused_attention";
    assert_eq!(changed(amd("908"), "gfx942"), rows);
    assert_eq!(changed(amd("942"), "gfx908"), rows);
    assert_eq!(changed(nvidia(70), "gfx942"), "");
}

#[test]
fn nothing_holds_without_a_gpu() {
    assert!(
        Description { vendor: None, gpu_count: 2, ..nvidia(90) }
            .capabilities()
            .all(|(_, holds)| !holds)
    );
}

#[test]
fn versions_are_their_first_two_numbers() {
    let cases = [
        ("6.4.1-120", (6, 4)),
        ("7.10-rc.1\n", (7, 10)),
        ("570.86.15", (570, 86)),
        ("13", (13, 0)),
        ("", (0, 0)),
        ("a.b", (0, 0)),
    ];
    for (text, version) in cases {
        assert_eq!(parse_version(text), version);
    }
}
