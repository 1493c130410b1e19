use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    os::unix::fs::symlink,
    time::UNIX_EPOCH,
};

use neap_scheduler::Bundle;
use tempfile::TempDir;

use super::*;

struct Scene(TempDir);

impl Scene {
    fn with(files: &[&str]) -> Self {
        let scene = Self(TempDir::new().unwrap());
        files.iter().for_each(|name| scene.write(name, name.as_bytes(), 0o644));
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, contents: &[u8], mode: u32) {
        let path = self.path("job").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn survey(&self, paths: &[&str]) -> Result<Survey, SurveyError> {
        let paths: Vec<_> = paths.iter().map(|&path| path.to_owned()).collect();
        Survey::of(&self.path("job"), &paths, &[self.path("job/.neap"), self.path("job/out/a")])
    }

    fn ship(&self, paths: &[&str]) -> Bundle {
        let parcel = self.survey(paths).unwrap().pack().unwrap();
        parcel.store(&self.path("artifacts")).unwrap();
        parcel.bundle()
    }

    fn start(&self, bundle: &Bundle) -> io::Result<PathBuf> {
        start_folder(bundle, &self.path("job"), &self.path("artifacts"), &self.path("cache"))
    }
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, u32)> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.map(|entry| entry.into_path()).filter(|path| path.is_file());
    let read = |path: PathBuf| {
        let mode = shipped_mode(&path.metadata().unwrap());
        (path.strip_prefix(folder).unwrap().into(), (fs::read(&path).unwrap(), mode))
    };
    files.map(read).collect()
}

#[test]
fn any_change_gives_another_hash_and_a_copy_of_what_was_submitted() {
    for seed in 0..60 {
        let (mut dice, scene) = (fastrand::Rng::with_seed(seed), Scene::with(&[]));
        let names: Vec<_> = (0..dice.usize(1..6))
            .map(|it| {
                format!("{}{it} é{}", "d/".repeat(dice.usize(..3)), "n".repeat(dice.usize(..200)))
            })
            .collect();
        for name in &names {
            let bytes: Vec<_> = (0..dice.usize(1..20_000)).map(|_| dice.u8(..)).collect();
            scene.write(name, &bytes, [0o600, 0o664, 0o700, 0o775][dice.usize(..4)]);
        }
        let (submitted, bundle) = (contents(&scene.path("job")), scene.ship(&["."]));
        assert_eq!(scene.start(&bundle).unwrap(), scene.path("job"));

        let name = dice.choice(&names).unwrap();
        let (path, (mut bytes, mode)) =
            (scene.path("job").join(name), submitted[Path::new(name)].clone());
        match dice.u8(..4) {
            0 => fs::rename(path, scene.path("job/renamed")).unwrap(),
            1 => scene.write(name, &bytes, mode ^ 0o111),
            2 => scene.write(name, &bytes[1..], mode),
            _ => {
                *bytes.last_mut().unwrap() ^= 1;
                scene.write(name, &bytes, mode);
            }
        }
        assert_ne!(scene.ship(&["."]).hash, bundle.hash, "seed {seed}");
        assert_eq!(contents(&scene.start(&bundle).unwrap()), submitted, "seed {seed}");
    }
}

#[test]
fn what_a_run_leaves_in_the_folder_changes_nothing() {
    let scene = Scene::with(&["a.py", "lib/b.py"]);
    let bundle = scene.ship(&["."]);
    for name in [".neap/credentials.json", "out/a/part", "lib/__pycache__/b.pyc", ".git/HEAD"] {
        scene.write(name, b"", 0o644);
    }
    symlink(scene.path("job/.neap/credentials.json"), scene.path("job/lib/leak")).unwrap();
    assert_eq!(scene.ship(&["./"]), bundle);
    assert_eq!(scene.ship(&["lib", "./a.py", "lib/../lib/b.py"]).hash, bundle.hash);
    scene.write("notes.txt", b"", 0o644);
    assert_eq!(scene.start(&bundle).unwrap(), scene.path("job"));
}

#[test]
fn a_link_travels_as_what_it_leads_to() {
    let scene = Scene::with(&["a.py", "../shared/b.py"]);
    symlink("../shared", scene.path("job/lib")).unwrap();
    let bundle = scene.ship(&["lib"]);
    fs::remove_dir_all(scene.path("shared")).unwrap();
    let copy = scene.start(&bundle).unwrap();
    assert_eq!(fs::read(copy.join("lib/b.py")).unwrap(), b"../shared/b.py");
    assert_eq!(scene.start(&bundle).unwrap(), copy);
    assert_eq!(fs::read_dir(scene.path("cache")).unwrap().count(), 1);
}

#[test]
fn what_cannot_travel_is_refused_by_name() {
    let scene = Scene::with(&["embed.py", ".neap/x", "../beside", "loop/x", "broken/x"]);
    fs::create_dir(scene.path("job/empty")).unwrap();
    symlink(".", scene.path("job/loop/again")).unwrap();
    symlink("gone", scene.path("job/broken/link")).unwrap();
    File::create(scene.path("job/model")).unwrap().set_len((1 << 30) + 1).unwrap();
    (0..10_000).for_each(|number| scene.write(&format!("many/{number}"), b"", 0o644));
    for (path, saying) in [
        ("embde.py", "did you mean `embed.py`"),
        ("*.py", "patterns are not expanded"),
        ("", "name a file"),
        ("../beside", "outside the job's folder"),
        (".neap/x", "state folder"),
        ("empty", "holds no file"),
        ("loop", "again"),
        ("broken", "broken/link"),
        ("broken/link", "leads nowhere"),
        ("model", "limit of 1 GiB"),
        ("many", "limit of 10000"),
    ] {
        let error = scene.survey(&["embed.py", path]).unwrap_err();
        assert!(error.path == path && error.to_string().contains(saying), "{error}");
    }
}

#[test]
fn storing_again_only_makes_the_entry_young() {
    let scene = Scene::with(&["a.py"]);
    let parcel = scene.survey(&["a.py"]).unwrap().pack().unwrap();
    let path = archive_path(&scene.path("artifacts"), &scene.ship(&["a.py"]).hash);
    File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    scene.write("a.py", b"edited", 0o644);
    parcel.store(&scene.path("artifacts")).unwrap();
    assert!(path.metadata().unwrap().modified().unwrap() > UNIX_EPOCH);

    let error = parcel.store(&scene.path("elsewhere")).unwrap_err();
    assert!(error.to_string().contains("changed meanwhile"), "{error}");
    assert_eq!(contents(&scene.path("elsewhere")).len(), 0);
}

#[test]
fn a_damaged_archive_is_not_unpacked() {
    let scene = Scene::with(&["a.py"]);
    let bundle = scene.ship(&["a.py"]);
    let path = archive_path(&scene.path("artifacts"), &bundle.hash);
    let mut bytes = fs::read(&path).unwrap();
    bytes[512] ^= 1;
    fs::write(path, bytes).unwrap();
    assert!(scene.start(&bundle).unwrap_err().to_string().contains("do not match their hash"));
    let astray = Bundle { hash: "../job".into(), ..bundle };
    assert_eq!(scene.start(&astray).unwrap_err().kind(), io::ErrorKind::InvalidData);
    assert!(!scene.path("cache").exists());
}

#[test]
fn unpacking_stays_inside_its_folder() {
    let scene = Scene::with(&["a.py"]);
    scene.ship(&["a.py"]);
    let outside = scene.path("outside");
    for (name, kind) in [
        ("../../outside", tar::EntryType::Regular),
        (outside.to_str().unwrap(), tar::EntryType::Regular),
        ("link", tar::EntryType::Symlink),
        ("link", tar::EntryType::Link),
    ] {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_link_name(scene.path("job/a.py")).unwrap();
        header.set_size(0);
        header.set_mode(0o644);
        header.set_cksum();
        let mut hashing = Hashing::new(io::sink());
        hashing.write_all(header.as_bytes()).unwrap();
        let bundle = Bundle { hash: hashing.finish().unwrap(), paths: Vec::new() };
        fs::write(archive_path(&scene.path("artifacts"), &bundle.hash), header.as_bytes()).unwrap();

        let error = scene.start(&bundle).unwrap_err();
        assert!(error.to_string().contains("not a plain file"), "{name}: {error}");
        assert!(!outside.exists() && contents(&scene.path("cache")).is_empty());
    }
}
