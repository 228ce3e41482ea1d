//! Compiled programs on disk. Any file may be deleted at any time, and a damaged one is made again.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

/// Names the folder. If it is empty, nothing is kept.
const VARIABLE: &str = "RUSHLIGHT_KERNEL_CACHE";

/// A file holds all of its key, then the checksum of the image, then the image.
pub struct Cache(Option<PathBuf>);

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl Cache {
    pub fn from_environment() -> Cache {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|own| own.is_absolute());
        let standard = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        Cache(match env::var_os(VARIABLE) {
            Some(own) => (!own.is_empty()).then(|| own.into()),
            None => standard.map(|folder| folder.join("rushlight/kernels")),
        })
    }

    fn file(&self, key: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(format!("{:016x}", checksum(key.as_bytes()))))
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let contents = fs::read(self.file(key)?).ok()?;
        let (sum, image) = contents.strip_prefix(key.as_bytes())?.split_first_chunk()?;
        (u64::from_le_bytes(*sum) == checksum(image)).then(|| image.to_vec())
    }

    /// A folder that cannot be written only costs time.
    pub fn put(&self, key: &str, image: &[u8]) -> Option<()> {
        let folder = self.0.as_ref()?;
        fs::create_dir_all(folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(&[key.as_bytes(), &checksum(image).to_le_bytes(), image].concat()).ok()?;
        file.persist(self.file(key)?).ok().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_file_with_the_same_key_is_used() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(Some(folder.path().join("kernels")));
        cache.put("source", b"image").unwrap();
        assert_eq!(cache.get("source").unwrap(), b"image");

        let (own, other) = (cache.file("source").unwrap(), cache.file("other").unwrap());
        let contents = fs::read(&own).unwrap();
        fs::write(other, &contents).unwrap();
        assert_eq!(cache.get("other"), None);
        for length in 0..contents.len() {
            fs::write(&own, &contents[..length]).unwrap();
            assert_eq!(cache.get("source"), None);
        }
    }
}
