//! Which files a run touches.

use std::fs::{self, File};
use std::time::SystemTime;

use rushlight_stubs::Language::{Cpp, Rust};

use crate::support::{HEAD, Project, assert_mentions};

#[test]
fn a_file_is_touched_only_when_its_content_changes() {
    let project = Project::new(Cpp);
    assert_eq!(project.accepts("supported: [abs, neg]").written, project.listing("out"));
    let open = |name: &String| File::options().write(true).open(project.path("out").join(name));
    for name in project.listing("out") {
        open(&name).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let touched = || {
        let modified = |name: &String| open(name).unwrap().metadata().unwrap().modified().unwrap();
        let names = project.listing("out").into_iter();
        Vec::from_iter(names.filter(|name| modified(name) != SystemTime::UNIX_EPOCH))
    };
    project.accepts("supported: [neg, abs, neg]");
    assert_eq!(touched(), [""; 0]);
    let report = project.accepts("supported: [abs, neg]\ndevice_guard: true");
    assert_eq!(touched(), ["RegisterXLA.cpp"]);
    assert_eq!(report.written, touched());
}

#[test]
fn a_scaffold_is_written_once() {
    for (language, kernels) in [(Cpp, "kernels.cpp"), (Rust, "kernels.rs")] {
        let mut project = Project::new(language);
        assert!(!project.accepts("supported: [abs]").written.contains(&kernels.into()));
        project.scaffold = true;
        project.accepts("supported: [abs]");
        assert_mentions(&project.read(kernels), &["`abs` is not written yet"]);
        fs::write(project.path("out").join(kernels), "mine").unwrap();
        project.accepts("supported: [abs, neg]");
        assert_eq!(project.read(kernels), "mine");
    }
}

#[test]
fn an_autograd_file_that_is_no_longer_needed_goes_unless_it_is_the_authors() {
    let (mut project, name) = (Project::new(Cpp), "RegisterAutogradXLA.cpp");
    let path = project.path("out").join(name);
    project.accepts("supported: [abs]\nautograd: [neg]");
    for dry_run in [true, false] {
        project.dry_run = dry_run;
        assert_eq!(project.accepts("supported: [abs]").removed, [name]);
        assert_eq!(path.exists(), dry_run);
    }
    fs::write(&path, "mine").unwrap();
    project.accepts("supported: [abs]");
    assert!(path.exists());
}

#[cfg(unix)]
#[test]
fn a_link_does_not_lead_out_of_the_folder() {
    let mut project = Project::new(Cpp);
    project.scaffold = true;
    fs::create_dir(project.path("out")).unwrap();
    fs::write(project.path("outside"), "mine").unwrap();
    std::os::unix::fs::symlink("../outside", project.path("out/RegisterXLA.cpp")).unwrap();
    std::os::unix::fs::symlink("../absent", project.path("out/kernels.cpp")).unwrap();
    project.accepts("supported: [abs]");
    assert_eq!(fs::read_to_string(project.path("outside")).unwrap(), "mine");
    assert!(!project.path("absent").exists());
    assert_mentions(&project.read("RegisterXLA.cpp"), &["aten::abs"]);
}

#[test]
fn a_folder_that_cannot_be_made_is_an_error() {
    let project = Project::new(Cpp);
    fs::write(project.path("out"), "a file").unwrap();
    let error = project.generate(&format!("{HEAD}supported: [abs]")).unwrap_err();
    assert_mentions(&error.to_string(), &["cannot write", "out"]);
}
